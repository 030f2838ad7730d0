"""A web page for asking about an uploaded or recorded video. Needs the `demo` extra."""

from videoscaffold.processing.extras import require

require("demo", "gradio")

from .app import launch

__all__ = ["launch"]
