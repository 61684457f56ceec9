/**
 * As much of AWS as the functions need, on loopback. It packages serverless.yml with osls, and takes the routes,
 * handlers, variables and permissions from the CloudFormation template, and the code from the zip files.
 */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { basename, dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { unzipSync } from 'fflate';
import { loopback, loopbackCertificate } from '../../sandbox/loopback.ts';
import { repository, run, workspace } from './processes.ts';

const tools = join(repository, 'deploy/functions');
const oslsPath = join(tools, 'node_modules/.bin/osls');

/** Loads the handler, then answers each message with one invocation. */
const runtime = `
const [, file, name] = /^(.+)\\.(\\w+)$/.exec(process.env._HANDLER);
const loading = import(process.cwd() + '/' + file + '.js');
process.on('disconnect', () => process.exit()).on('message', async ({ event, deadline }) => {
  const context = { getRemainingTimeInMillis: () => deadline - Date.now() };
  const outcome = await loading.then((module) => module[name](event, context)).then(
    (result) => ({ result }),
    ({ stack }) => ({ error: stack }),
  );
  process.send(outcome);
});`;

async function listen(t, server, scheme) {
  await once(server.listen(0, loopback), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return `${scheme}://${loopback}:${server.address().port}`;
}

/** `secrets` maps names in Secrets Manager to their text, and may be changed later. */
export async function deployFunctions(t, secrets) {
  const { dir } = workspace(t);
  const awsUrl = await listen(t, createServer(answerAws), 'http');
  const credentials = (role) => ({
    AWS_REGION: 'us-east-1',
    AWS_ENDPOINT_URL: awsUrl,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ACCESS_KEY_ID: role,
    AWS_SECRET_ACCESS_KEY: 'dummy',
  });
  const osls = (args) =>
    run(oslsPath, args, {
      cwd: repository,
      env: { ...credentials('IamRoleLambdaExecution'), HOME: dir },
      timeout: 300_000,
    });
  const mustSucceed = ({ code, stdout, stderr }) => {
    if (code !== 0) throw new Error(stdout + stderr);
  };

  if (!existsSync(oslsPath))
    mustSucceed(await run('npm', ['ci', '--ignore-scripts'], { cwd: tools, timeout: 300_000 }));
  const packaged = join(dir, 'package');
  mustSucceed(await osls(['package', '--package', packaged]));
  const { Resources: resources } = JSON.parse(
    readFileSync(join(packaged, 'cloudformation-template-update-stack.json')),
  );
  const ofType = (type) => Object.entries(resources).filter(([, { Type }]) => Type === type);
  const idIn = (value) => /"(\w+LambdaFunction|HttpApiIntegration\w+)"/.exec(JSON.stringify(value))[1];
  const instances = [];
  t.teardown(() => Promise.all(instances.map((instance) => instance.kill())));

  function startInstance(id) {
    const { Code, Handler, Environment, Role } = resources[id].Properties;
    const root = join(dir, id);
    if (!existsSync(root)) {
      for (const [path, bytes] of Object.entries(unzipSync(readFileSync(join(packaged, basename(Code.S3Key)))))) {
        mkdirSync(dirname(join(root, path)), { recursive: true });
        writeFileSync(join(root, path), bytes);
      }
      writeFileSync(join(root, 'runtime.mjs'), runtime);
    }
    const log = openSync(join(dir, `${id}.log`), 'a');
    const env = { ...credentials(Role['Fn::GetAtt'][0]), ...Environment.Variables, _HANDLER: Handler };
    const child = fork('runtime.mjs', { cwd: root, env, execArgv: [], stdio: ['ignore', log, log, 'ipc'] });
    const ended = once(child, 'exit');
    const instance = { id, child, ended, isBusy: false, kill: () => (child.kill('SIGKILL') ? ended : undefined) };
    instances.push(instance);
    return instance;
  }

  /** Uses an idle instance if there is one. An instance is frozen whenever it is idle, as on Lambda. */
  async function invoke(id, event, timeoutMs = resources[id].Properties.Timeout * 1000) {
    const isIdle = (each) => each.id === id && !each.isBusy && each.child.connected;
    const instance = instances.find(isIdle) ?? startInstance(id);
    instance.isBusy = true;
    instance.child.kill('SIGCONT');
    instance.child.send({ event, deadline: Date.now() + timeoutMs });
    const [outcome] = await Promise.race([
      once(instance.child, 'message'),
      instance.ended.then(() => [{ killed: true }]),
    ]);
    instance.child.kill('SIGSTOP');
    instance.isBusy = Boolean(outcome.killed);
    if (outcome.error) aws.errors.push(outcome.error);
    return outcome;
  }

  function allows(role, action, name) {
    return resources[role].Properties.Policies.flatMap(({ PolicyDocument }) => PolicyDocument.Statement)
      .filter(({ Action }) => [Action].flat().includes(action))
      .flatMap(({ Resource }) => Resource)
      .some((arn) => arn['Fn::Sub'].endsWith(name));
  }

  async function answerAws(request, response) {
    const body = await text(request);
    const reply = (status, content) => response.writeHead(status).end(JSON.stringify(content));
    const role = /Credential=(\w+)/.exec(request.headers.authorization)[1];
    const [, functionName] = /\/functions\/(.+)\/invocations/.exec(request.url) ?? [];
    const denied = { __type: 'AccessDeniedException', message: 'not authorized' };
    if (functionName) {
      if (!allows(role, 'lambda:InvokeFunction', `:function:${functionName}`)) return reply(403, denied);
      const [id] = ofType('AWS::Lambda::Function').find(([, each]) => each.Properties.FunctionName === functionName);
      aws.runs.push(invoke(id, {}, aws.workerTimeoutMs));
      return reply(202);
    }
    const { SecretId } = JSON.parse(body);
    if (!allows(role, 'secretsmanager:GetSecretValue', `:secret:${SecretId}-??????`)) return reply(400, denied);
    if (SecretId in secrets) return reply(200, { SecretString: secrets[SecretId] });
    return reply(400, { __type: 'ResourceNotFoundException', message: 'no such secret' });
  }

  /** An HTTP API, with payload format 2.0. */
  async function answerGateway(request, response) {
    const { method, headers } = request;
    const { pathname: rawPath, search, searchParams } = new URL(request.url, 'https://gateway');
    const fits = (key) => new RegExp(`^${key.replace(/\{\w+\}/, '[^/]+')}$`).test(`${method} ${rawPath}`);
    const [, route] = ofType('AWS::ApiGatewayV2::Route').find(([, { Properties }]) => fits(Properties.RouteKey)) ?? [];
    if (!route) return response.writeHead(404).end();
    const { result } = await invoke(idIn(resources[idIn(route.Properties.Target)].Properties.IntegrationUri), {
      ...{ version: '2.0', routeKey: route.Properties.RouteKey, rawPath, rawQueryString: search.slice(1), headers },
      queryStringParameters: Object.fromEntries(searchParams),
      requestContext: { stage: '$default', http: { method, path: rawPath, sourceIp: loopback } },
      body: await text(request),
      isBase64Encoded: false,
    });
    response.writeHead(result?.statusCode ?? 500, result?.headers).end(result?.body);
  }

  const tls = await loopbackCertificate();
  const aws = {
    dir,
    osls,
    allows,
    invoke,
    authority: tls.cert,
    secureUrl: await listen(t, createSecureServer(tls, answerGateway), 'https'),
    url: await listen(t, createServer(answerGateway), 'http'),
    /** The outcome of each run of the worker that a webhook has started, and each error that a handler has thrown. */
    runs: [],
    errors: [],
    /** Overrides the template's timeout for such runs. */
    workerTimeoutMs: undefined,
    tick() {
      const [[, rule]] = ofType('AWS::Events::Rule');
      return invoke(idIn(rule.Properties.Targets), {
        source: 'aws.events',
        'detail-type': 'Scheduled Event',
        detail: {},
      });
    },
    kill: (id) => Promise.all(instances.filter((each) => !id || each.id === id).map((each) => each.kill())),
  };
  return aws;
}
