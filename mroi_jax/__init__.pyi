from .building import build_map
from .comparison.comparing import compare
from .comparison.results import Comparison
from .errors import MroiError, UnreadableImageError
from .evaluation.curves import Curve
from .evaluation.intervals import Estimate
from .evaluation.judging import evaluate, judge_answers
from .evaluation.outcomes import Evaluation, Outcome
from .evaluation.precision_recall import precision_recall, ratio_test
from .evaluation.recall import recall_at
from .evaluation.score_matrix import ScoreMatrix
from .evaluation.truth.base import GroundTruth, Verdict
from .evaluation.truth.choosing import choose_ground_truth
from .extraction.exporting import export_extractor
from .extraction.extractor import Extractor
from .extraction.given import descriptor_extractor
from .extraction.loading import load_extractor
from .extraction.presets import get_recipe
from .extraction.recipes import Recipe
from .extraction.saving import save_extractor
from .frames.coordinates import Geographic, Local, Utm
from .frames.frame import Frame
from .frames.options import SourceOptions
from .kernels.box_scores import shape_score, shift_score
from .kernels.fusion import fuse_layers, l2_normalize
from .kernels.hamming import hamming_distances
from .kernels.hashing import pack_signs, sign_lsh
from .kernels.matching import LandmarkPairs, mutual_nearest
from .kernels.projection import gaussian_matrix, project
from .kernels.resize import resize_area
from .kernels.roi import roi_max_pool
from .kernels.search import HammingIndex
from .kernels.structured import StructuredProjection
from .kernels.whitening import whiten
from .kernels.windows import agreement_score, window_agreement
from .mapfile.checking import check_map
from .mapfile.merging import merge_maps
from .mapfile.places import Added, Place
from .mapfile.removing import remove_places
from .mapfile.repointing import repoint_map
from .methods.boxes import Boxes
from .methods.cells import Cells
from .methods.features import Features
from .methods.method import Method
from .methods.seqslam import SeqSlam
from .methods.vectors import Vectors
from .methods.weighted_cells import WeightedCells
from .methods.whole import WholeLayers
from .networks.network import Network
from .networks.scenes import SceneClassifier
from .place_map import PlaceMap
from .pretrained.bing import Bing
from .pretrained.caffe import convert_caffe, load_caffe_model
from .pretrained.scenes import load_scene_classifier
from .report.reporting import Report, reporting
from .results.matches import Match
from .search.acceptance import Ranking
from .search.device_map import DeviceMap
from .search.from_host import localize_from_host
from .search.ranking import localize_frames, rank_places
from .sequences.localizer import SequenceLocalizer
from .sequences.loops import LoopDetector
from .sources.cameras import Camera
from .sources.live import LiveSource
from .training.adapting import Adapted, adapt_extractor
from .training.scenes import train_scene_classifier

__all__ = [
    "Adapted",
    "Added",
    "Bing",
    "Boxes",
    "Camera",
    "Cells",
    "Comparison",
    "Curve",
    "DeviceMap",
    "Estimate",
    "Evaluation",
    "Extractor",
    "Features",
    "Frame",
    "Geographic",
    "GroundTruth",
    "HammingIndex",
    "LandmarkPairs",
    "LiveSource",
    "Local",
    "LoopDetector",
    "Match",
    "Method",
    "MroiError",
    "Network",
    "Outcome",
    "Place",
    "PlaceMap",
    "Ranking",
    "Recipe",
    "Report",
    "SceneClassifier",
    "ScoreMatrix",
    "SeqSlam",
    "SequenceLocalizer",
    "SourceOptions",
    "StructuredProjection",
    "UnreadableImageError",
    "Utm",
    "Vectors",
    "Verdict",
    "WeightedCells",
    "WholeLayers",
    "adapt_extractor",
    "agreement_score",
    "build_map",
    "check_map",
    "choose_ground_truth",
    "compare",
    "convert_caffe",
    "descriptor_extractor",
    "evaluate",
    "export_extractor",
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
    "localize_from_host",
    "merge_maps",
    "mutual_nearest",
    "pack_signs",
    "precision_recall",
    "project",
    "rank_places",
    "ratio_test",
    "recall_at",
    "remove_places",
    "repoint_map",
    "reporting",
    "resize_area",
    "roi_max_pool",
    "save_extractor",
    "shape_score",
    "shift_score",
    "sign_lsh",
    "train_scene_classifier",
    "whiten",
    "window_agreement",
]
