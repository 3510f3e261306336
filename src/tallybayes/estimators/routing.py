"""The opt-in to scikit-learn's automatic routing of `sample_weight`."""

from sklearn.utils import metadata_routing

# scikit-learn 1.9 has no automatic requests, so there the base class is empty.
_BASE_CLASS: type = getattr(metadata_routing, "AutoRequestMixin", object)


class WeightRoutingMixin(_BASE_CLASS):  # type: ignore[misc]
    """Requests `sample_weight` from meta-estimators, as scikit-learn's own estimators do."""
