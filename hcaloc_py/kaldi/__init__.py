"""All that knows Kaldi: its install, file formats, job launchers and nnet3."""
