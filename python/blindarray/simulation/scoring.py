"""How far an estimated mixing matrix is from the truth."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def align_columns(truth: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """The estimate in the column order and complex scale that fit `truth` best; zeros where it lacks one."""
    unit = estimate / np.maximum(np.linalg.norm(estimate, axis=0), np.finfo(float).tiny)
    overlap = unit.conj().T @ truth  # (estimated, true)
    estimated, true = linear_sum_assignment(np.abs(overlap) ** 2, maximize=True)
    aligned = np.zeros(truth.shape, complex)
    aligned[:, true] = unit[:, estimated] * overlap[estimated, true]
    return aligned


def mixing_error(truth: np.ndarray, estimate: np.ndarray) -> float:
    """‖A - Â‖ / ‖A‖ (Frobenius) after the best column order and complex scale."""
    return float(np.linalg.norm(truth - align_columns(truth, estimate)) / np.linalg.norm(truth))
