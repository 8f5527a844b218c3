"""The settings of agents, which learn positions from rewards in place of labels."""

from typing import Literal

from lobtui.study.section import Reader


class Ppo(Reader):
    implementation = "lobtui.training.ppo.agent:Agent"
    predicts = ("classes",)
    kind: Literal["ppo"] = "ppo"
