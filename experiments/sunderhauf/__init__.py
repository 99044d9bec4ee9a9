"""The figures and tables of Sünderhauf et al. 2015. docs/papers.md sets them beside ours."""
