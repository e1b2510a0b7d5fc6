# `files`, not `types`: pre-commit knows no type for .hip or .cl.
# `always_run`: it counts no file that is not on disk, such as a deleted one, or one on a branch that is not checked out.
- id: kscan
  name: kscan
  description: Block a commit that introduces a high-confidence overflow or launch fault in a GPU kernel.
  entry: kscan --staged --pre-commit --min-confidence high
  language: python
  files: &sources \.(cu|cuh|cuhpp|hcu|hip|cl|[ch](pp|xx|\+\+)?|cc|hh|in[cl]|[it](pp|cc)|txx|py|CUH?|[CH](PP)?)$|(^|/)kscan\.toml$
  always_run: true
  require_serial: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"

- id: kscan-fix
  name: kscan --fix
  description: The same, but also write the fixes that are safe, for you to review and stage.
  entry: kscan --staged --pre-commit --min-confidence high --fix
  language: python
  files: *sources
  always_run: true
  require_serial: true
  stages: [pre-commit, manual]
  minimum_pre_commit_version: "3.2.0"
