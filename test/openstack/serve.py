"""Runs one OpenStack service as a single process: serve.py SERVICE CONFIG_FILE PORT.

Nova and Cinder each consist of several programs. Run together, they talk through memory and need no message broker.
"""
import os
import re
import site
import sqlite3
import sys

site.addsitedir(os.path.join(os.environ['PACKAGE_ROOT'], 'usr/lib/python3/dist-packages'))
name, config_file, port = sys.argv[1:]
sys.argv = [name, '--config-file', config_file]

# By default an SQLite reader blocks every writer, even of its own request.
for database in re.findall(r'sqlite:///(.+)', open(config_file).read()):
    sqlite3.connect(database).execute('PRAGMA journal_mode=WAL').connection.close()


def serve_wsgi(application):
    from wsgiref import simple_server
    simple_server.make_server('127.0.0.1', int(port), application).serve_forever()


def run_first(main, *args):
    """In a child, since a service's options can be parsed only once in a process."""
    if pid := os.fork():
        if os.waitpid(pid, 0)[1]:
            sys.exit(f'{name} {" ".join(args)} failed')
        return
    sys.argv += args
    sys.exit(main())


def keystone():
    from keystone.cmd import cli
    from keystone.server import wsgi

    def manage():
        cli.main(argv=sys.argv)

    owner = ['--keystone-user', str(os.getuid()), '--keystone-group', str(os.getgid())]
    run_first(manage, 'db_sync')
    run_first(manage, 'fernet_setup', *owner)
    run_first(manage, 'bootstrap', '--bootstrap-password', os.environ['ADMIN_PASSWORD'],
              '--bootstrap-region-id', os.environ['REGION'],
              '--bootstrap-public-url', f'http://127.0.0.1:{port}/v3',
              '--bootstrap-internal-url', f'http://127.0.0.1:{port}/v3')
    serve_wsgi(wsgi.initialize_public_application())


def placement():
    os.environ['OS_PLACEMENT_CONFIG_DIR'] = os.path.dirname(config_file)
    from placement import wsgi
    serve_wsgi(wsgi.init_application())


def glance():
    def manage():
        from glance.cmd import manage
        manage.main()

    run_first(manage, 'db_sync')
    from glance.cmd import api
    api.main()


def neutron():
    from neutron.common import eventlet_utils
    eventlet_utils.monkey_patch()
    from neutron import server, service
    from neutron.db.migration.models import head
    from neutron.tests.unit.plugins.ml2.drivers.mechanism_test import TestMechanismDriver
    from neutron_lib.db import api
    # Its assertions hold only in Neutron's own tests.
    TestMechanismDriver._check_port_context = lambda *args: None

    def start():
        # Neutron's migrations do not run on SQLite.
        head.get_metadata().create_all(api.CONTEXT_WRITER.get_engine())
        service.serve_wsgi(service.NeutronApiService).wait()

    server.boot_server(start)


def nova():
    import nova.cmd  # noqa: F401 (it patches the standard library for green threads)
    from nova import config, context, objects, service
    from nova.db import migration
    from oslo_config import cfg
    from oslo_log import log
    config.parse_args(sys.argv)
    log.setup(cfg.CONF, 'nova')
    objects.register_all()
    for database in ('api', 'main'):
        migration.db_sync(database=database)

    admin = context.get_admin_context()
    cell0, cell1 = (
        objects.CellMapping(admin, uuid=uuid, transport_url='fake:/', database_connection=connection)
        for uuid, connection in (
            (objects.CellMapping.CELL0_UUID, cfg.CONF.database.connection + '.cell0'),
            ('11111111-1111-1111-1111-111111111111', cfg.CONF.database.connection)))
    with context.target_cell(admin, cell0) as in_cell0:
        migration.db_sync(database='main', context=in_cell0)
    cell0.create()
    cell1.create()
    objects.HostMapping(admin, host=cfg.CONF.host, cell_mapping=cell1).create()
    for part in ('conductor', 'scheduler', 'compute'):
        service.Service.create(binary=f'nova-{part}', topic=part).start()
    api = service.WSGIService('osapi_compute')
    api.start()
    api.wait()


def cinder():
    import eventlet
    eventlet.monkey_patch()
    from cinder import objects
    objects.register_all()
    from cinder import coordination, rpc, service
    from cinder.common import config  # noqa: F401 (it registers options)
    from cinder.db import migration
    from cinder.tests.fake_driver import FakeLoggingVolumeDriver
    from oslo_config import cfg
    from oslo_log import log
    cfg.CONF(sys.argv[1:], project='cinder')
    log.setup(cfg.CONF, 'cinder')
    migration.db_sync()
    # The fake backend has no device to copy an image to.
    FakeLoggingVolumeDriver.clone_image = lambda *args, **kwargs: (None, True)
    coordination.COORDINATOR.start()
    rpc.init(cfg.CONF)
    service.Service.create(binary='cinder-scheduler').start()
    service.Service.create(binary='cinder-volume', host=f'{cfg.CONF.host}@fake', service_name='fake').start()
    service.WSGIService('osapi_volume').start()
    eventlet.Event().wait()


globals()[name]()
