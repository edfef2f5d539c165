"""`raysurv submit`: check, pack, upload and start."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from raysurv.errors import UserError, some
from raysurv.storage.locations import is_uri, within
from raysurv.study.files import file_names
from raysurv.study.schema import Study
from raysurv.submit.check import check_data, check_settings, require_no_secret, unchecked
from raysurv.submit.code import model_files, package_files
from raysurv.submit.inputs import Inputs
from raysurv.submit.jobs import Jobs
from raysurv.submit.package import STUDY, write_package


def send(
    study: Study,
    address: str,
    out: str,
    flags: Sequence[str],
    say: Callable[[str], None],
    *,
    upload_data: bool,
    read_data: bool,
) -> tuple[Jobs, str]:
    """flags: for `raysurv run`. Returns the cluster's jobs, and the name of the new one."""
    require_no_secret(out, "--out")
    if not (is_uri(out) or out.startswith("/")):
        raise UserError(
            f"--out {out} would lie in the job's own folder, which Ray deletes. Give a URI, or an absolute path that "
            "all nodes share."
        )
    check_settings(study)
    inputs, models = Inputs.uploaded(study) if upload_data else Inputs.shared(study), model_files(study)
    with TemporaryDirectory(prefix="raysurv-") as folder:
        package = Path(folder, "job.zip")
        write_package(package, inputs, package_files() | models)
        say(check_data(study) if read_data else unchecked("--no-read-data was given"))
        jobs = Jobs(address)
        sent = ["raysurv", "the study", *models, *(file.name for file in inputs.files.values())]
        say(f"Uploading {some(sent, 12)} ({package.stat().st_size / 2**20:.1f} MiB).")
        root = study.cohort.root
        if not upload_data and not all(is_uri(within(root, name)) for name in file_names(study)):
            say(
                f"No data is uploaded: the cluster's head must see it from {root}. If not, add --upload-data."
            )
        return jobs, jobs.start(["run", STUDY, f"--out={out}", *flags], package, out)
