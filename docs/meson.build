# Each page NAME.SECTION is made from man/NAME.SECTION.scd.
man_pages = [
  'librankfs.3',
  'rankfs.1',
  'rankfs-cat.1',
  'rankfs-diagnosis.7',
  'rankfs-events.7',
  'rankfs-files.7',
  'rankfs-format.5',
  'rankfs-run.1',
  'rankfs-sources.7',
  'rankfs.conf.5',
]

scdoc = find_program('scdoc')
foreach page : man_pages
  custom_target(page, input: 'man' / page + '.scd', output: page,
    command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach

foreach helper : ['mount.rankfs.8', 'umount.rankfs.8']
  install_symlink(helper, pointing_to: '../man1/rankfs.1', install_dir: get_option('mandir') / 'man8')
endforeach

foreach call : ['open', 'sync', 'close', 'define', 'begin', 'end', 'instant', 'request_start',
    'request_update', 'request_done', 'wait_begin', 'wait_end']
  install_symlink('rankfs_' + call + '.3', pointing_to: 'librankfs.3',
    install_dir: get_option('mandir') / 'man3')
endforeach
