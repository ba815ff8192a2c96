"""SPVCNN: MinkUNet with a point branch."""

from torch import Tensor, nn

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.networks.inputs import Batch
from engine.networks.minkunet import STAGE_COUNT, MinkUNet, Unit

DROPOUT_RATE = 0.3


class SPVCNN(MinkUNet):
    """MinkUNet with a branch that keeps a feature for every point, and joins it three times (Tang et al., 2020)."""

    reach = MinkUNet.reach + 48  # each interpolation widens the receptive field by one cell
    is_stateless = True
    has_independent_scans = True
    input_kernel_name = MinkUNet.input_kernel_name

    def __init__(self, width: float, features: int, classes: ClassSet = SEMANTIC_KITTI) -> None:
        super().__init__(width, features, classes)
        self.point_layers = nn.ModuleList(
            Unit(1, self.widths[in_stage], self.widths[out_stage]) for in_stage, out_stage in ((0, 4), (4, 6), (6, 8))
        )

    def decode(self, levels: list[Tensor], batch: Batch) -> Tensor:
        """Return each voxel's features, from the decoder fused with the point branch.

        As in the authors' code, there is one point for each finest voxel, so level 0 needs no resampling.
        """
        x = levels[-1]
        point_features = levels[0]
        pointwise_map = batch.maps.pointwise[0]
        for stage, level in enumerate(range(STAGE_COUNT, 0, -1)):
            if stage % 2 == 0:
                cells = batch.cells(level)
                point_features = cells.interpolate(x) + self.point_layers[stage // 2](point_features, pointwise_map)
                x = nn.functional.dropout(cells.average(point_features), DROPOUT_RATE, self.training)
            x = self.ups[stage](x, levels[level - 1], batch.maps, level - 1)
        return x + self.point_layers[-1](point_features, pointwise_map)
