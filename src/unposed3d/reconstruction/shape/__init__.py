"""The car's shape and its photos' cameras: predicted by the network, then fitted by Gauss-Newton."""
