"""What a case needs of a Hugging Face model."""

from orchestrator.core.case import Case
from orchestrator.core.models import is_hugging_face
from orchestrator.records.run import HubModel
from orchestrator.spec.files import JobFiles


def hub_model(case: Case, job: JobFiles) -> HubModel | None:
    if not is_hugging_face(case.code):
        return None
    source = job.models.get(case.code)
    return HubModel(
        name=case.code,
        is_pretrained=case.params.get("pretrained"),
        has_remote_code=bool(case.params.get("trust_remote_code")),
        is_served=HubModel.is_served_by(case),
        folder=job.data_folders.get(case.code),
        source_hash=source.digest if source else None,
    )
