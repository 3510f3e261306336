"""Power transforms that bring a skewed column closer to a normal distribution."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import optimize, stats

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.utils.serialization import serializable

TRANSFORM_METHODS = ("log", "box-cox", "yeo-johnson")


@serializable("power_transform", "method", "power", "scale")
@dataclass(frozen=True)
class PowerTransform:
    """The transform `(x ** power - 1) / power`, or `log(x)` if `power` is 0.

    Box-Cox first divides by `scale`, which preserves precision and changes no probability.
    Yeo-Johnson transforms `1 + |x|`, with the exponent `2 - power` for negative x.

    >>> PowerTransform("box-cox", power=2.0).apply(np.array([3.0])).round(6).tolist()
    [4.0]
    """

    method: str
    power: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.method not in TRANSFORM_METHODS or not (self.scale > 0 and np.isfinite(self.power)):
            raise InputError(
                "preprocessing.invalid_transform",
                method=self.method,
                power=self.power,
                scale=self.scale,
            )

    @classmethod
    def fit(cls, method: str, values: Array) -> PowerTransform:
        """Return the transform that maximizes the normal likelihood of the finite `values`."""
        if method == "log":
            return cls(method, 0.0)
        if method != "yeo-johnson":
            values = values[values > 0]
        if not len(values) or values.min() == values.max():
            return cls(method, 1.0)
        scale = float(np.exp(np.log(values).mean())) if method == "box-cox" else 1.0
        log_likelihood = stats.boxcox_llf if method == "box-cox" else stats.yeojohnson_llf
        # Outside these bounds, large values all transform to the same float or overflow.
        logs, _, _ = cls(method, 0.0, scale)._decompose(values)
        max_log = max(float(np.abs(logs).max()), 1.0)
        bounds = (max(-5.0, -20 / max_log), min(5.0, 200 / max_log))
        result = optimize.minimize_scalar(
            lambda power: -log_likelihood(power, values / scale),
            bounds=bounds,
            options={"xatol": 1e-8},
        )
        return cls(method, float(result.x), scale)

    def is_invalid(self, values: Array) -> Array:
        """Return a mask of the values outside the transform's domain. NaN is valid."""
        return np.isinf(values) | ((values <= 0) & (self.method != "yeo-johnson"))

    def apply(self, values: Array) -> Array:
        """Return the transformed `values`."""
        logs, powers, signs = self._decompose(values)
        with np.errstate(over="ignore"):
            powered = np.expm1(powers * logs) / np.where(powers == 0, 1, powers)
        transformed: Array = signs * np.where(powers == 0, logs, powered)
        return transformed

    def compute_log_jacobian(self, values: Array) -> Array:
        """Return the log derivative, which converts a transformed density to one of `values`."""
        logs, powers, _ = self._decompose(values)
        log_jacobian: Array = (powers - 1) * logs - np.log(self.scale)
        return log_jacobian

    def _decompose(self, values: Array) -> tuple[Array, Array, Array | float]:
        """Return the logarithm of the base, the exponent and the sign for each value."""
        if self.method != "yeo-johnson":
            return np.log(values / self.scale), np.array(self.power), 1.0
        powers = np.where(values < 0, 2 - self.power, self.power)
        return np.log1p(np.abs(values)), powers, np.sign(values)
