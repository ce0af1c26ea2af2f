"""Reading other tools' results. Each module reads one format; `formats` tells them apart by their content."""
