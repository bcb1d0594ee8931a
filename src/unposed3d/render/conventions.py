"""The numbers that define how a splat is drawn."""

NEAR_PLANE = 0.01  # metres; splats whose centre is nearer are not drawn
BLUR_VARIANCE = 0.3  # px², added to every projected covariance
FRUSTUM_MARGIN = 0.15  # share of the image, past each edge, where perspective stops stretching a splat
MAX_ALPHA = 0.99
MIN_ALPHA = 1 / 255
MIN_TRANSMITTANCE = 1e-4  # a pixel that lets less light through takes no more splats
MAX_SIDE = 4 * 65535  # pixels; the CPU's kernels count blocks of four in 16 bits

# The planes of a footprint: a splat as one camera sees it. The conic is the inverse 2D covariance.
X, Y, CONIC_XX, CONIC_XY, CONIC_YY, OPACITY, DEPTH = range(7)
FOOTPRINT_SIZE = 7

# The layers that a compositor fills. Colour and depth are times alpha.
RED, GREEN, BLUE, WEIGHTED_DEPTH, TRANSMITTANCE = range(5)
CHANNELS, LAYERS = 3, 5
