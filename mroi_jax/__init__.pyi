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
from .extraction.calibration import Calibration
from .extraction.exporting import export_extractor
from .extraction.extractor import Extractor
from .extraction.features import Features
from .extraction.loading import load_extractor
from .extraction.presets import get_recipe
from .extraction.recipes import Recipe
from .formats.options import SourceOptions
from .formats.positions import Geographic, Local, Utm
from .formats.results import Match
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
from .mapping.adding import Added
from .mapping.building import build_map
from .mapping.checking import check_map
from .mapping.device_map import DeviceMap
from .mapping.loops import LoopDetector
from .mapping.merging import merge_maps
from .mapping.place_map import PlaceMap
from .mapping.ranking import Ranking, localize_frames, rank_places
from .mapping.removing import remove_places
from .mapping.rows import Place
from .mapping.sequence import SequenceLocalizer
from .networks.scenes import SceneClassifier
from .pretrained.bing import Bing
from .pretrained.caffe import convert_caffe, load_caffe_model
from .pretrained.scenes import load_scene_classifier
from .report.reporting import Report, reporting
from .training.scenes import train_scene_classifier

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
    "check_map",
    "choose_ground_truth",
    "convert_caffe",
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
    "merge_maps",
    "mutual_nearest",
    "pack_signs",
    "precision_recall",
    "project",
    "rank_places",
    "ratio_test",
    "recall_at",
    "remove_places",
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
