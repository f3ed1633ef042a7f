def get_smac_map_registry():
    return {"3m": {}, "8m": {}}
