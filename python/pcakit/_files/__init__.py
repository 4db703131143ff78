"""The format of model files, and the migrations that pickles share."""
