"""A party's and a coordinator's work, written once for the command line, Flower and Dask."""
