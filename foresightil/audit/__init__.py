"""Which data made a bundle or a checkpoint: reports, searches, comparisons, checks and reproduction."""
