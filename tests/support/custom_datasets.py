"""Datasets whose classes differ from SemanticKITTI's: PCD files with a TOML description, and nuScenes."""

import json

import numpy as np

from tests.support.scans import make_synthetic_scan

THREE_CLASS_TOML = """
labels = "label"
intensity_scale = 255
ignore = [0]
[classes]
vehicle = { ids = [13], from = ["car", "truck"], group = "vehicles" }
ground = { ids = [7], from = ["road", "sidewalk", "terrain"] }
building = { ids = [41] }
"""
FIVE_CLASS_TOML = """
labels = "label"
intensity_scale = 255
ignore = "others"
[splits]
train = ["scene_001/00"]
val = ["scene_001/03.pcd"]
[classes]
vehicle = { ids = [13, 14, 15], from = ["car", "truck", "other-vehicle"], group = "vehicles" }
person = { ids = [30, 31], from = ["person", "bicyclist"], group = "people" }
ground = { ids = [6, 7, 8, 9, 10, 11, 12], from = ["road", "parking", "sidewalk", "other-ground", "terrain"] }
building = { ids = [41] }
vegetation = { ids = [5], from = ["vegetation", "trunk"] }
"""


def make_point_table(seed):
    """Return a synthetic scan's columns by name, with the label ids of THREE_CLASS_TOML."""
    scan = make_synthetic_scan(seed)
    label_ids = np.select([scan.labels == 0, scan.labels == 8], [13, 7], 41)
    return dict(zip("xyz", scan.xyz.T, strict=True)) | {"intensity": np.rint(scan.intensity * 255), "label": label_ids}


def write_pcd(path, table):
    """Write the columns of `table` as float32 fields of a binary PCD file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = np.stack(list(table.values()), 1).astype("<f4")
    field_count = len(table)
    header = (
        f"VERSION 0.7\nFIELDS {' '.join(table)}\n"
        f"SIZE{' 4' * field_count}\nTYPE{' F' * field_count}\nCOUNT{' 1' * field_count}\n"
        f"WIDTH {len(rows)}\nHEIGHT 1\nPOINTS {len(rows)}\nDATA binary\n"
    )
    path.write_bytes(header.encode() + rows.tobytes())


def write_nuscenes(root, scans, scenes):
    """Write a v1.0-mini dataset that the nuScenes devkit can open, and return `root`.

    `scenes` maps each scene's name to its description. `scans` has one (point bytes, label bytes) pair per scene.
    """
    tables = {name: [] for name in ("scene", "sample", "sample_data", "lidarseg", "attribute", "visibility")}
    tables |= {"instance": [], "sample_annotation": [], "ego_pose": [{"token": "pose"}], "log": [{"token": "log"}]}
    tables["sensor"] = [{"token": "lidar", "channel": "LIDAR_TOP", "modality": "lidar"}]
    tables["calibrated_sensor"] = [{"token": "calibration", "sensor_token": "lidar"}]
    tables["map"] = [{"token": "map", "log_tokens": ["log"], "filename": "maps/map.png"}]
    tables["category"] = [
        {"token": name, "name": name, "index": index} for index, name in enumerate(NUSCENES_CATEGORIES.split())
    ]
    files = {"maps/map.png": b""}
    for scene_index, ((points, labels), (scene, description)) in enumerate(zip(scans, scenes.items(), strict=True)):
        token = f"{scene_index:032x}"
        scan_path = f"samples/LIDAR_TOP/n008__LIDAR_TOP__{scene_index}.pcd.bin"
        label_path = f"lidarseg/v1.0-mini/{token}_lidarseg.bin"
        tables["scene"].append(
            {"token": scene, "name": scene, "description": description, "log_token": "log"}
            | dict.fromkeys(("first_sample_token", "last_sample_token"), f"s{scene_index}")
            | {"nbr_samples": 1}
        )
        tables["sample"].append(
            {"token": f"s{scene_index}", "scene_token": scene, "timestamp": scene_index, "next": ""}
        )
        row = {"sample_token": f"s{scene_index}", "calibrated_sensor_token": "calibration", "timestamp": scene_index}
        tables["sample_data"].append(row | {"token": token, "filename": scan_path, "is_key_frame": True})
        tables["sample_data"].append(
            row | {"token": f"w{scene_index}", "filename": "sweeps/LIDAR_TOP/x", "is_key_frame": False}
        )
        tables["lidarseg"].append({"token": token, "sample_data_token": token, "filename": label_path})
        files |= {scan_path: points, label_path: labels}
    files |= {f"v1.0-mini/{name}.json": json.dumps(rows, indent=0).encode() for name, rows in tables.items()}
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


NUSCENES_CATEGORIES = """noise animal human.pedestrian.adult human.pedestrian.child human.pedestrian.construction_worker
human.pedestrian.personal_mobility human.pedestrian.police_officer human.pedestrian.stroller human.pedestrian.wheelchair
movable_object.barrier movable_object.debris movable_object.pushable_pullable movable_object.trafficcone
static_object.bicycle_rack vehicle.bicycle vehicle.bus.bendy vehicle.bus.rigid vehicle.car vehicle.construction
vehicle.emergency.ambulance vehicle.emergency.police vehicle.motorcycle vehicle.trailer vehicle.truck
flat.driveable_surface flat.other flat.sidewalk flat.terrain static.manmade static.other static.vegetation
vehicle.ego"""
