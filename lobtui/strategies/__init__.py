"""Strategies: from a model's predictions to what to hold. `base.Strategy` says what each must provide."""

STRATEGIES = {
    "all_in": "lobtui.strategies.directional:Follow",
    "long_short": "lobtui.strategies.directional:Follow",
    "threshold": "lobtui.strategies.threshold:Threshold",
    "expected_move": "lobtui.strategies.threshold:ExpectedMove",
    "top_k": "lobtui.strategies.top_k:TopK",
    "weights": "lobtui.strategies.weights:Weights",
    "quote": "lobtui.strategies.quote:Quote",
    "schedule": "lobtui.strategies.schedule:Scheduled",
    "plugin": "lobtui.strategies.plugin:Plugin",
    "agent": "lobtui.strategies.agent:OwnPolicy",
}
