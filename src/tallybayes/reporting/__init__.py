"""The report on a data file.

`builder` runs the job. `analysis` computes the typed `summary`, `sections` turn that into a
format-independent `document`, and `renderers` write the document as HTML, Word and LaTeX.
"""
