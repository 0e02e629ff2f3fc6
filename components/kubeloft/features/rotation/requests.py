"""The requests of a rotation's own steps."""

from kubeloft.ops.requests import OnCluster, Wait


class Stage(OnCluster):
    stage: int


class Retire(Wait):
    serviceAccountKey: str  # The public one.
    frontProxyCas: str
    era: str
