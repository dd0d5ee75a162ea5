"""Read and write values as ordinary files, such as .npy and .csv."""
