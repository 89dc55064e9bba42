"""The `translate` command.

`paths` plans the work, and `run` goes through it, a `job` for each file and language. `updating`
decides by the `lock` and its `versions` what a job has left to do. `outputs` writes files, and
`report` says what happened. `site` has what a folder of pages needs besides.
"""
