"""Settings given in code."""

from dataclasses import dataclass, field

__all__ = ["ShadowConfig"]


@dataclass(kw_only=True)
class ShadowConfig:
    """Each field that is set overrides the `SHADOW_` variable of the same name."""

    api_host: str | None = None
    api_port: int | None = None
    db_path: str | None = None
    upload_dir: str | None = None
    jwt_secret: str | None = field(default=None, repr=False)
    jwt_algorithm: str | None = None
    jwt_expire_hours: float | None = None
    max_files_per_submission: int | None = None
    max_file_size_mb: int | None = None
    max_total_upload_size_mb: int | None = None
    allowed_extensions: str | None = None
    poll_seconds: float | None = None

    # Code written for the Shadow Adapter may pass these. They have no effect.
    opc_store_path: str | None = None
    log_level: str | None = None
    webhook_url: str | None = None
    extra_settings: dict[str, object] | None = None
