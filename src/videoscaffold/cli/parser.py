"""The command's arguments."""

from argparse import ArgumentParser


def _model_arguments() -> ArgumentParser:
    shared = ArgumentParser(add_help=False)
    shared.add_argument("--model", help="a checkpoint, an adapter or a stock backbone (default: SmolVLM2-500M)")
    shared.add_argument("--device", help="such as cpu or cuda:1 (default: the best there is)")
    shared.add_argument("--dtype", default="auto", choices=["auto", "float32", "bfloat16", "float16"])
    shared.add_argument("--fps", type=float, help="frames to take from each second (default: 1)")
    shared.add_argument(
        "--endpoint", metavar="URL", help="an OpenAI-compatible server to read the evidence; key: OPENAI_API_KEY"
    )
    shared.add_argument("--endpoint-model", metavar="NAME", help="the model at that server, if it has several")
    shared.add_argument("--no-audio", action="store_true", help="use neither the sound nor the video's own subtitles")
    shared.add_argument("--ignore-subtitles", action="store_true", help="hear the sound even if there are subtitles")
    shared.add_argument("--speech-model", metavar="NAME", help="a Whisper checkpoint (default: openai/whisper-base)")
    return shared


def _video_arguments() -> ArgumentParser:
    shared = ArgumentParser(add_help=False, parents=[_model_arguments()])
    shared.add_argument(
        "video",
        help="a file, a folder of frames, an HTTP(S) or RTSP address, camera:N, - for a pipe, or a saved stream",
    )
    shared.add_argument("--subtitles", metavar="FILE", help="an SRT or WebVTT file")
    shared.add_argument("--save", metavar="FILE.safetensors", help="save the memory, to pass as the video next time")
    shared.add_argument("--json", action="store_true", help="print the result as JSON")
    shared.add_argument("--no-cache", action="store_true", help="neither use nor keep the memory of a watched file")
    shared.set_defaults(live=False, timeout=None)
    return shared


def _add_eval_arguments(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--benchmark", metavar="NAME", help="a public benchmark; an unknown name lists them all")
    add("--data", metavar="PATH", help="your data in the training format, or the benchmark's local folder or file")
    add("--split", help="of a Hub dataset or of COIN (default: the test split, or else train)")
    add("--video_folder", metavar="FOLDER", help="where the videos are, if not beside the data")
    add("--output_dir", metavar="FOLDER", help="for predictions and results; name it again to resume")
    add("--limit", type=int, metavar="N", help="only the first N questions")
    add("--settings", default="{}", metavar="JSON", help='settings of the config, such as {"recall_frames": 4}')
    add("--sweep", action="append", default=[], metavar="FIELD=A,B", help="a further run for each value; may repeat")
    add("--baseline", choices=["stock", "last-four", "no-video"], help="run the backbone alone, on these frames")
    add("--frames", type=int, default=64, help="evenly spaced frames for --baseline stock (%(default)s)")
    add("--generate", action="store_true", help="write and parse replies, in place of the likeliest letter and locate")
    add("--judge", metavar="MODEL", help="a language model that judges open answers, in place of exact match")
    add("--judge_url", metavar="URL", help="an OpenAI-compatible address that serves --judge; key: JUDGE_API_KEY")
    add("--segmentation", action="store_true", help="compare ways to segment the videos, and ask no questions")
    add("--json", action="store_true", help="print the result as JSON")
    command.set_defaults(run="eval.command:main")


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="videoscaffold", description="Answers questions about long and live video.")
    subparsers, shared = parser.add_subparsers(required=True, metavar="COMMAND"), [_video_arguments()]

    ask = subparsers.add_parser("ask", parents=shared, help="answer a question, or open a prompt for many")
    ask.add_argument("question", nargs="?", help="leave it out for a prompt")
    ask.add_argument("--options", nargs="+", metavar="OPTION", help="answers to choose among")
    ask.add_argument("--live", action="store_true", help="follow an HTTP stream or a pipe, or play a file in real time")
    ask.add_argument("--timeout", type=float, help="seconds until a silent source is lost (default: 30)")
    ask.set_defaults(run="cli.commands:ask")

    locate = subparsers.add_parser("locate", parents=shared, help="find when something is shown or said")
    locate.add_argument("text", help='such as "a dog on a beach"')
    locate.add_argument("--top-k", type=int, default=5, help="the most spans to list (%(default)s)")
    locate.set_defaults(run="cli.commands:locate")

    for command in (ask, locate):
        command.add_argument("--start", metavar="TIME", help="look from here on, such as 150 or 2:30")
        command.add_argument("--end", metavar="TIME", help="look up to here")

    events = subparsers.add_parser("events", parents=shared, help="list the events")
    events.add_argument("--level", type=int, default=1, help="1 is the finest (%(default)s)")
    events.add_argument("--captions", action="store_true", help="describe each event")
    events.add_argument("--output", "-o", metavar="FILE", help="write .json, .vtt, .png, .svg or .pdf")
    events.set_defaults(run="cli.commands:events")

    transcribe = subparsers.add_parser("transcribe", parents=shared, help="write down what is said")
    transcribe.add_argument("--screen", action="store_true", help="read the text on screen too")
    transcribe.add_argument("--output", "-o", metavar="FILE", help="write .srt, .vtt or .txt")
    transcribe.set_defaults(run="cli.commands:transcribe")

    subparsers.add_parser("train", help="fine-tune with LoRA; it has its own --help")
    _add_eval_arguments(subparsers.add_parser("eval", parents=[_model_arguments()], help="score a model"))

    demo = subparsers.add_parser("demo", parents=[_model_arguments()], help="serve a web page")
    demo.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (%(default)s)")
    demo.add_argument("--port", type=int, help="default: the first free one from 7860")
    demo.add_argument("--max-mb", type=int, default=500, help="the largest upload (%(default)s)")
    demo.add_argument("--max-minutes", type=float, default=120, help="the longest video (%(default)s)")
    demo.set_defaults(run="demo.app:main")

    cache = subparsers.add_parser("cache", help="show the caches of watched files, training and int8 weights")
    cache.add_argument("--clear", action="store_true", help="empty those that hold videos")
    cache.add_argument("--clear-weights", action="store_true", help="empty that of the weights")
    cache.set_defaults(run="cli.cache:main")
    return parser
