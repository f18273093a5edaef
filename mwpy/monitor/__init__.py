"""Recording a run and showing it. Only `view` loads rich, and only `charts` matplotlib."""
