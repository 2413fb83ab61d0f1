"""OpenGL with no display, which Mesa gives in software."""

import pytest


def new_context():
    """A moderngl context, which is now current."""
    moderngl = pytest.importorskip("moderngl")
    try:
        return moderngl.create_context(standalone=True, backend="egl", require=330)
    except Exception as error:  # it has no class for this
        pytest.skip(f"OpenGL through EGL is not installed: {error}")
