"""`tenure-release build`."""

from argparse import ArgumentParser, Namespace

from tenure_release.build.cache import Cache
from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.output.console import show, size_text, table
from tenure_release.pipeline import build_audited
from tenure_release.settings.packaging import BUILD_SETTINGS, Packaging, load_packaging
from tenure_release.settings.platforms import WheelTag
from tenure_release.settings.project import require_source, select


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_and_dist(parser)
    options.add_engine(parser)
    options.add_variants(parser, "build")
    options.add_tags(parser, several=True)
    parser.add_argument("--gpu", action="store_true", help="build only GPU variants")
    parser.add_argument(
        "--no-cache", action="store_true", help="build and audit even if nothing has changed"
    )


def run(args: Namespace) -> int:
    require_source(args.project)
    packaging = load_packaging(args.project)
    variants = _variants(args, packaging)
    tags = _tags(args, packaging)
    out, cache = options.dist_folder(args), Cache(enabled=not args.no_cache)
    engine = options.chosen_engine(args, packaging)
    files = build_audited(
        args.project, out, engine=engine, cache=cache, variants=variants, tags=tags
    )
    show(table(("file", "size"), [(str(file), size_text(file.stat().st_size)) for file in files]))
    return 0


def _tags(args: Namespace, packaging: Packaging | None) -> list[WheelTag]:
    if not packaging and (args.platform or args.abi):
        raise BadInput(
            f"--platform and --abi choose among the wheels of {BUILD_SETTINGS}, and there is none",
            tip="Choose wheels with cibuildwheel's settings, such as CIBW_ARCHS and CIBW_BUILD.",
        )
    return packaging.select_tags(args.platform, args.abi) if packaging else []


def _variants(args: Namespace, packaging: Packaging | None) -> list[str]:
    """Check the names before any long work. Without packaging/, only the sdist knows the name."""
    if not (packaging or args.gpu):
        return list(args.variants)
    targets = packaging.targets if packaging else ()
    choices = tuple(each for each in targets if each.gpu_architectures or not args.gpu)
    if not (chosen := select(choices, args.variants, "GPU variant" if args.gpu else "variant")):
        raise BadInput("the project releases no GPU variant", tip="Leave out --gpu.")
    return [target.name for target in chosen]
