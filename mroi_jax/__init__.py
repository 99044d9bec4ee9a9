"""Visual place recognition in JAX: which known place does this image show?"""

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.evaluation.curves import Curve
from mroi_jax.evaluation.intervals import Estimate
from mroi_jax.evaluation.judging import evaluate, judge_answers
from mroi_jax.evaluation.outcomes import Evaluation, Outcome
from mroi_jax.evaluation.precision_recall import precision_recall, ratio_test
from mroi_jax.evaluation.recall import recall_at
from mroi_jax.evaluation.score_matrix import ScoreMatrix
from mroi_jax.evaluation.truth.base import GroundTruth, Verdict
from mroi_jax.evaluation.truth.choosing import choose_ground_truth
from mroi_jax.extraction.calibration import Calibration
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.extraction.presets import get_recipe
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.positions import Geographic, Local, Utm
from mroi_jax.formats.results import Match
from mroi_jax.kernels.box_scores import shape_score, shift_score
from mroi_jax.kernels.fusion import fuse_layers, l2_normalize
from mroi_jax.kernels.hamming import hamming_distances
from mroi_jax.kernels.hashing import pack_signs, sign_lsh
from mroi_jax.kernels.matching import LandmarkPairs, mutual_nearest
from mroi_jax.kernels.projection import gaussian_matrix, project
from mroi_jax.kernels.resize import resize_area
from mroi_jax.kernels.roi import roi_max_pool
from mroi_jax.kernels.search import HammingIndex
from mroi_jax.kernels.structured import StructuredProjection
from mroi_jax.kernels.whitening import whiten
from mroi_jax.kernels.windows import agreement_score, window_agreement
from mroi_jax.mapping.adding import Added
from mroi_jax.mapping.building import build_map
from mroi_jax.mapping.loops import LoopDetector
from mroi_jax.mapping.place_map import PlaceMap
from mroi_jax.mapping.ranking import DeviceMap, Ranking, localize_frames, rank_places
from mroi_jax.mapping.sequence import SequenceLocalizer
from mroi_jax.mapping.store import Place
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained.bing import Bing
from mroi_jax.pretrained.caffe import convert_caffe, load_caffe_model
from mroi_jax.pretrained.scenes import load_scene_classifier
from mroi_jax.report.reporting import Report, reporting
from mroi_jax.training.scenes import train_scene_classifier

__all__ = [
    "Added",
    "Bing",
    "Calibration",
    "Curve",
    "DeviceMap",
    "Estimate",
    "Evaluation",
    "Extractor",
    "Features",
    "Geographic",
    "GroundTruth",
    "HammingIndex",
    "LandmarkPairs",
    "Local",
    "LoopDetector",
    "Match",
    "MroiError",
    "Outcome",
    "Place",
    "PlaceMap",
    "Ranking",
    "Recipe",
    "Report",
    "SceneClassifier",
    "ScoreMatrix",
    "SequenceLocalizer",
    "SourceOptions",
    "StructuredProjection",
    "UnreadableImageError",
    "Utm",
    "Verdict",
    "agreement_score",
    "build_map",
    "choose_ground_truth",
    "convert_caffe",
    "evaluate",
    "fuse_layers",
    "gaussian_matrix",
    "get_recipe",
    "hamming_distances",
    "judge_answers",
    "l2_normalize",
    "load_caffe_model",
    "load_extractor",
    "load_scene_classifier",
    "localize_frames",
    "mutual_nearest",
    "pack_signs",
    "precision_recall",
    "project",
    "rank_places",
    "ratio_test",
    "recall_at",
    "reporting",
    "resize_area",
    "roi_max_pool",
    "shape_score",
    "shift_score",
    "sign_lsh",
    "train_scene_classifier",
    "whiten",
    "window_agreement",
]
