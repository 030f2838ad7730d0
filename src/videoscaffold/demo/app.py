"""Lays out the page and serves it."""

from argparse import Namespace
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from ..pipeline import VideoQAPipeline, pipeline_of
from . import page, visit
from .guard import UploadsOnly

KEPT_SECONDS = 3600  # so that uploads and their memories do not pile up
MAX_VISITS = 32  # each holds a stream's memory
MAX_WAITING = 16  # jobs run one at a time, so a longer queue is only a longer wait


def build(qa: VideoQAPipeline, max_minutes: float) -> gr.Blocks:
    def watch(path: str | None, progress: Any = gr.Progress()) -> tuple[visit.Visit | None, str]:  # noqa: B008
        if not path:
            return None, ""
        started = visit.watch(qa, path, max_minutes, progress)
        return started, page.timeline([started.stream.events(n + 1) for n in range(qa.model.config.num_levels)])

    with gr.Blocks(title="VideoScaffold", analytics_enabled=False, delete_cache=(600, KEPT_SECONDS)) as blocks:
        state = gr.State(None, time_to_live=KEPT_SECONDS)
        gr.Markdown("# VideoScaffold\nUpload or record a video, and ask about it. Click a time to jump there.")
        with gr.Row():
            with gr.Column():
                video = gr.Video(
                    sources=["upload", "webcam"],
                    webcam_options=gr.WebcamOptions(mirror=False),
                    show_label=False,
                    height=380,
                    buttons=[],
                    elem_id=page.PLAYER_ID,
                )
                timeline = gr.HTML(js_on_load=page.JUMP, min_height=100)
            with gr.Column():
                chat = gr.Chatbot(show_label=False, height=340, render_markdown=False, buttons=["copy"])
                evidence = gr.HTML(js_on_load=page.JUMP)
                question = gr.Textbox(label="Question", placeholder="What happens?", submit_btn=True, max_lines=4)

        private: dict[str, Any] = {"api_visibility": "private"}
        modelled = {**private, "concurrency_id": "model"}  # one job at a time
        cleared = video.change(lambda: (None, "", [], ""), None, [state, timeline, chat, evidence], **modelled)
        cleared.then(watch, video, [state, timeline], **modelled)
        asked = question.submit(visit.answer, [state, question], [chat, evidence], show_progress="hidden", **modelled)
        chat.clear(visit.forget_chat, state, evidence, **private)
        asked.success(lambda: "", None, question, **private)
    return blocks.queue(max_size=MAX_WAITING)


def launch(
    qa: VideoQAPipeline,
    host: str = "127.0.0.1",
    port: int | None = None,
    max_mb: int = 500,
    max_minutes: float = 120,
    **options: Any,
) -> gr.Blocks:
    """Serves the page for a "video-qa" pipeline. Other keywords go to Gradio's `launch`."""
    blocks = build(qa, max_minutes)
    defaults: dict[str, Any] = {
        "share": False,
        "ssr_mode": False,
        "run_history": False,
        "enable_monitoring": False,
        "footer_links": [],
        "state_session_capacity": MAX_VISITS,
        "theme": gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        "css": page.CSS,
    }
    given = options.get("app_kwargs") or {}
    options["app_kwargs"] = {**given, "middleware": [Middleware(UploadsOnly), *given.get("middleware", ())]}
    blocks.launch(server_name=host, server_port=port, max_file_size=f"{max_mb}mb", **(defaults | options))
    return blocks


def main(args: Namespace) -> None:
    launch(pipeline_of(args), args.host, args.port, args.max_mb, args.max_minutes)
