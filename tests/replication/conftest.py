from tests.simulation.stories import story

__all__ = ["story"]
