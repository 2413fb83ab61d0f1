from tests.support.tile_blocks import built_ins  # noqa: F401
