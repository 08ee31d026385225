import pytest
import supple.tensorflow
from supple.tensorflow import _clusters


@pytest.fixture(autouse=True)
def starts_afresh():
    # Until the garbage of earlier tests is collected, their code would be shared, and go uncounted.
    _clusters._latest.clear()
    yield
    supple.tensorflow.disable()
