"""What is kept of a run of queries while its answers stream past."""

from collections.abc import Iterator, Sequence

from mroi_jax.evaluation.outcomes import Evaluation
from mroi_jax.evaluation.truth.base import note_on
from mroi_jax.frames.frame import Frame
from mroi_jax.mapfile.places import Place
from mroi_jax.report.answers import Answer, judged
from mroi_jax.report.plan import in_route_order
from mroi_jax.report.similarity import Similarity
from mroi_jax.results.matches import Answers, Match


class Run:
    """One match for each query, and a bounded picture of the others.

    Attributes:
        places: The map's places by name, in route order.
        answers: In the order of the queries.
        evaluation: None without ground truth.
    """

    def __init__(self, queries: Sequence[Frame], places: Sequence[Place]) -> None:
        self.queries = queries
        self.places = {place.name: place for place in in_route_order(places)}
        self.similarity = Similarity(len(queries), list(self.places))
        self.answers: list[Answer] = []
        self.evaluation: Evaluation | None = None

    def record(self, answers: Answers) -> Iterator[tuple[str, list[Match]]]:
        """Passes on the answers, which follow the order of the queries but may skip some."""
        remaining = enumerate(self.queries)
        for name, matches in answers:
            number, query = next((n, query) for n, query in remaining if query.name == name)
            self.similarity.add(number, matches)
            if matches:
                self.answers.append(Answer(number, query, matches[0]))
            yield name, matches

    def judge(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.answers = list(judged(self.answers, evaluation.outcomes))

    @property
    def notes(self) -> Sequence[str]:
        if self.evaluation:
            return self.evaluation.notes
        answered = {answer.number for answer in self.answers}
        others = [query.name for n, query in enumerate(self.queries) if n not in answered]
        return note_on("Queries left out, with no answer", others)
