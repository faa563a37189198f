"""Exports a timm network without its classifier, for use as frame features.

usage: export_onnx.py timm/resnet18.a1_in1k OUT_DIR      (needs torch, timm and onnx)

Writes OUT_DIR/model.onnx, and OUT_DIR/config.json with the network's preprocessing.
"""

import argparse
import json
from pathlib import Path

import timm
import torch


def export_network(name: str, directory: Path) -> None:
    network = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps({"pretrained_cfg": network.pretrained_cfg}, indent=2))
    torch.onnx.export(
        network,
        (torch.zeros(1, *network.pretrained_cfg["input_size"]),),
        directory / "model.onnx",
        input_names=["images"],
        output_names=["features"],
        dynamic_axes={"images": {0: "batch"}, "features": {0: "batch"}},
        dynamo=False,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    export_network(arguments.name, arguments.directory)
