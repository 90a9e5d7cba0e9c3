from torch import fx


def effects_of(node: fx.Node) -> None:
    return None


def behind(node: fx.Node) -> None:
    return None
