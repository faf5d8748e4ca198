"""Federation over Flower. `node` and `coordinator` hold the rules; only the two apps and `launch` touch Flower."""
