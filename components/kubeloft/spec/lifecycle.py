"""etcd, keys, and the pace at which changes roll over the nodes."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from kubeloft.model import Counter, Spec, Whole
from kubeloft.spec.components import ComponentSpec
from kubeloft.spec.sources import Certificate


def _private_key(value: SecretStr) -> SecretStr:
    from kubeloft import pki

    try:
        key = pki.load_key(value.get_secret_value())
    except (ValueError, TypeError):
        raise ValueError("expected the text of a PEM private key with no passphrase") from None
    if not isinstance(key, pki.Key):
        raise ValueError("Kubernetes signs with RSA or ECDSA keys only")
    return SecretStr(value.get_secret_value().strip() + "\n")


PrivateKey = Annotated[SecretStr, AfterValidator(_private_key)]


class KeyPair(Spec):
    cert: Certificate = Field(description="The certificate, as PEM text.")
    key: PrivateKey = Field(description="Its private key. Set it as a Pulumi secret.")

    @model_validator(mode="after")
    def _belong_together(self) -> Self:
        from cryptography import x509

        from kubeloft import pki

        public = x509.load_pem_x509_certificate(self.cert.encode()).public_key()
        if public != pki.load_key(self.key.get_secret_value()).public_key():
            raise ValueError("`key` is not the key of `cert`")
        return self


class CertificatesSpec(Spec):
    ca: KeyPair | None = Field(default=None, description="Your own cluster CA. It cannot change.")
    service_account_key: PrivateKey | None = Field(
        default=None, description="Your own key for service-account tokens. It cannot change."
    )
    renewal: Counter = Field(
        default=0, description="Raise it to renew every certificate, and the `kubeconfig` output."
    )


class EtcdSpec(ComponentSpec):
    allow_even_members: bool = Field(
        default=False, description="Accept 2, 4 or 6 members: no safer than one fewer."
    )


class RolloutSpec(Spec):
    max_unavailable: Whole = Field(default=1, ge=1, description="Workers disturbed at once.")
    drain_seconds: Whole = Field(default=300, ge=1, le=86400, description="A drain's deadline.")
    force_drain: bool = Field(
        default=False, description="At that deadline, delete the pods instead of stopping the run."
    )
    ready_seconds: Whole = Field(
        default=300, ge=10, le=3600, description="The deadline for a component to turn healthy."
    )
