"""Why a row has its score, and how much each column matters."""
