"""The registry's disk outlives its holder, on every platform that has disks."""

from tests.platforms.contract import POOLS, REGISTRY, base, changes, where_disks_move
from tests.support.recording import COMMAND


def disk_of(subject, graph):
    """It is known by its name, or as the one resource that grows with the registry's size."""
    found = [each for each in graph.resources if each.name.endswith("-registry-disk")]
    if not found:
        grown = changes(base(subject), subject.record(registry=REGISTRY | {"sizeGb": 70}))
        found = [each for each in grown if each.type != COMMAND or "create" in each.inputs]
    (disk,) = found
    return graph.named(disk.name, disk.type)


@where_disks_move
def test_the_disk_outlives_its_holder(subject):
    old = base(subject)
    new = subject.record(pools=POOLS | {"apps": {"count": 2, "nodes": {"1": {"generation": 2}}}})
    disk = disk_of(subject, new)

    assert not new.before(disk) & {new.instance_of(node.id) for node in new.plan.nodes}
    assert disk not in changes(old, new)
    was, now = (graph.infrastructure.disks["registry"] for graph in (old, new))
    assert now.id != was.id
    assert now.path.startswith("/")


@where_disks_move
def test_the_disk_leaves_one_holder_before_it_joins_the_next(subject):
    old = base(subject)
    new = subject.record(pools=POOLS | {"apps": {"count": 2, "nodes": {"1": {"generation": 2}}}})
    disk, holder = disk_of(subject, new), new.instance_of("apps-1")
    users = [each for each in new.resources if disk.urn in each.dependencies]
    after = [*new.infrastructure.disks["registry"].after, holder]
    attachments = [each for each in users if new.waits_for(after, each)]

    assert attachments
    for each in attachments:
        # Under a new name it would be made first, whatever its options say.
        assert each.delete_before_replace, each
        assert each.urn in {resource.urn for resource in old.resources}, each


@where_disks_move
def test_the_disk_is_kept_on_request_only(subject):
    kept = subject.record(registry=REGISTRY | {"keepDisk": True})

    assert disk_of(subject, kept).retain_on_delete
    assert not [each for each in base(subject).resources if each.retain_on_delete]
