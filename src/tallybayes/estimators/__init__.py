"""The scikit-learn interface: estimators that hold parameters and a fitted `Model`."""

from tallybayes.estimators.thread_limits import register_thread_controller

register_thread_controller()
