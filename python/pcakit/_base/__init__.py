"""What estimators share: their protocol, the rules of their parameters, and summaries."""
