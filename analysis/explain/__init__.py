"""Why a trial took as long as it did."""
