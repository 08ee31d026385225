import pytest
import supple.tensorflow


@pytest.fixture(autouse=True)
def disabled_afterwards():
    yield
    supple.tensorflow.disable()
