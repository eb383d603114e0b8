"""Usage: lay_out_pod.py MANIFESTS ROOT

Checks that a rendered chart's objects refer to each other, and writes the
pod's volumes below ROOT, with their paths moved there. ROOT/pod then holds
what a kubelet would need, and ROOT/rules.yml the alert rules.
"""
import base64
import json
import sys
from pathlib import Path
from typing import Any

import yaml

Object = dict[str, Any]

manifests = Path(sys.argv[1]).read_text()
objects: list[Object] = [o for o in yaml.safe_load_all(manifests) if o]
root = sys.argv[2]


def of_kind(kind: str) -> list[Object]:
    return [o for o in objects if o["kind"] == kind]


def data_of(kind: str, name: str) -> dict[str, str]:
    [found] = [o for o in of_kind(kind) if o["metadata"]["name"] == name]
    return dict(found["data"])


def selects(selector: dict[str, str], target: Object) -> bool:
    labels = target["metadata"]["labels"]
    return bool(selector) and selector.items() <= labels.items()


def files_of(volume: Object) -> dict[str, str]:
    if "configMap" in volume:
        return data_of("ConfigMap", volume["configMap"]["name"])
    if "secret" in volume:
        encoded = data_of("Secret", volume["secret"]["secretName"])
        return {name: base64.b64decode(text).decode()
                for name, text in encoded.items()}
    return {}


[deployment] = of_kind("Deployment")
[budget] = of_kind("PodDisruptionBudget")
[monitor] = of_kind("ServiceMonitor")
[rules] = of_kind("PrometheusRule")
pod = deployment["spec"]["template"]
[container] = pod["spec"]["containers"]
ports = {port["name"]: port["containerPort"] for port in container["ports"]}

assert selects(deployment["spec"]["selector"]["matchLabels"], pod)
assert selects(budget["spec"]["selector"]["matchLabels"], pod)
for service in of_kind("Service"):
    assert selects(service["spec"]["selector"], pod)
    assert all(p["targetPort"] in ports for p in service["spec"]["ports"])
wanted = monitor["spec"]["selector"]["matchLabels"]
[scraped] = [s for s in of_kind("Service") if selects(wanted, s)]
[endpoint] = monitor["spec"]["endpoints"]
[scraped_port] = scraped["spec"]["ports"]
assert scraped_port["name"] == endpoint["port"]
assert scraped["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "pgbraid"

mounts = {m["name"]: m["mountPath"] for m in container["volumeMounts"]}
for volume in pod["spec"]["volumes"]:
    directory = Path(root + mounts[volume["name"]])
    directory.mkdir(parents=True)
    for name, text in files_of(volume).items():
        for path in mounts.values():
            text = text.replace(f"= {path}", f"= {root}{path}")
        (directory / name).write_text(text)

facts = [f"argument {root}{argument}" for argument in container["args"]]
for probe in "livenessProbe", "readinessProbe":
    request = container[probe]["httpGet"]
    facts.append(f"{probe} {ports[request['port']]} {request['path']}")
facts.append(f"scrape {ports[scraped_port['targetPort']]} {endpoint['path']}")
facts.append(f"killedAfter {pod['spec']['terminationGracePeriodSeconds']}")
Path(root, "pod").write_text("\n".join(facts) + "\n")
Path(root, "rules.yml").write_text(json.dumps(rules["spec"]))
