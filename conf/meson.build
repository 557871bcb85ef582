slurm_scripts = get_option('datadir') / 'rankfs/slurm'
install_data('slurm/prolog', 'slurm/epilog', 'slurm/prune', 'slurm/site', install_dir: slurm_scripts)
configure_file(input: 'slurm/task-prolog.in', output: 'task-prolog', install_dir: slurm_scripts,
  configuration: {
    'RANKFS_RUN': get_option('prefix') / get_option('bindir') / 'rankfs-run',
    'MODULES': get_option('prefix') / private_libdir,
    'SCRIPTS': get_option('prefix') / slurm_scripts,
  })
install_data('rankfs.conf', 'fstab', 'mnt-traces.mount', install_dir: get_option('datadir') / 'rankfs')

completions = get_option('datadir') / 'bash-completion/completions'
install_data('completion.bash', rename: 'rankfs', install_dir: completions)
install_symlink('rankfs-cat', pointing_to: 'rankfs', install_dir: completions)
install_symlink('rankfs-run', pointing_to: 'rankfs', install_dir: completions)
