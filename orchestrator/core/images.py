"""The ways to write a job's `image`."""

_ARCHIVES = ("docker-archive:", "oci-archive:")


def image_path(image: str) -> str | None:
    """The file or the sandbox folder that it names, if it is not in a registry."""
    if image.startswith(_ARCHIVES):
        return image.partition(":")[2].removeprefix("//")
    is_local = image.startswith(("/", "./", "../", "~")) or image.endswith((".sif", ".simg"))
    return image if is_local and "://" not in image else None


def is_apptainers(image: str) -> bool:
    """Whether Docker would not know what it means."""
    return "://" in image or image_path(image) is not None
