import gc
import weakref

from perfgate.worker.isolation import memory


class Circle:
    def __init__(self, size):
        self.data, self.itself = b"x" * size, self


def test_garbage_is_collected_after_a_test_only_once_it_is_large(monkeypatch):
    monkeypatch.setattr(memory, "_least_held", [0])
    _library = b"x" * (160 << 20)
    memory.free_large_garbage()
    gc.disable()
    try:
        alive = []
        for size in (1 << 20, 160 << 20):
            circle = weakref.ref(Circle(size))
            memory.free_large_garbage()
            alive.append(circle() is not None)
    finally:
        gc.enable()
    assert alive == [True, False]
