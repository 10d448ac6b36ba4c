"""What the report and the labelling page share: one file each, with everything inside."""

import jinja2


def render(package: str, template: str, **content: object) -> bytes:
    """Fill a file of `package`'s templates folder. Every value is escaped."""
    loaders = [jinja2.PackageLoader(package), jinja2.PackageLoader(__name__, ".")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    # A file's name need not be valid Unicode.
    return environment.get_template(template).render(content).encode(errors="replace")
