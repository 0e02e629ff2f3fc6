from base64 import b64decode

from cryptography import x509

from tests.support.parts import IPV4, containers, objects, of_kind, plan, refusal, values


def test_addons_are_off_until_named():
    assert plan().spec.addons.chosen == ()
    assert plan(addons={"metricsServer": False, "headlamp": False}).spec.addons.chosen == ()
    assert "addons.dashboard" in refusal(addons={"dashboard": True})


def test_the_api_server_can_verify_metrics_server():
    made = plan(addons={"metricsServer": True})
    found = objects(made, made.spec.addons.metrics_server)
    (secret,), (api,) = of_kind(found, "Secret"), of_kind(found, "APIService")
    served = x509.load_pem_x509_certificate(secret["stringData"]["tls.crt"].encode())

    served.verify_directly_issued_by(
        x509.load_pem_x509_certificate(b64decode(api["spec"]["caBundle"]))
    )
    names = served.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [each.value for each in names] == [
        "{name}.{namespace}.svc".format(**api["spec"]["service"])
    ]
    assert {each["image"] for each in containers(found)} <= set(made.artifacts.images)


def test_metrics_server_opens_the_kubelets_to_wherever_its_packets_come_from():
    def sources(**keys):
        rules = [rule for rule in plan(**keys).firewall if rule.ports == (10250, 10250)]
        return {str(each) for rule in rules for each in (*rule.roles, *rule.ranges)}

    on = {"addons": {"metricsServer": True}}
    assert sources() == {"control-plane"}
    assert sources(**on) == {"control-plane", "worker"}
    assert "10.244.0.0/16" in sources(**on, network=IPV4 | {"nonMasquerade": "10.0.0.0/25"})


def test_headlamp_holds_no_rights_of_its_own():
    made = plan(addons={"headlamp": {"replicas": 2}})
    (release,) = found = objects(made, made.spec.addons.headlamp)

    assert values(found, "headlamp")["clusterRoleBinding"] == {"create": False}
    assert values(found, "headlamp")["replicaCount"] == 2
    assert made.artifacts.charts == (release.chart,)
